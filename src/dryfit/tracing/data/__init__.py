"""Keep count of the batches, samples and files that the script reads."""
