"""The command lines and files of the programs that pymethis replaces."""
