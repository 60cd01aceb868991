"""Turn the text of a log into evidence. It opens no file that a log names."""
