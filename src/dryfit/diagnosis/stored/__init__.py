"""The halves of the rules that judge stored data, which `dryfit scan` asks."""
