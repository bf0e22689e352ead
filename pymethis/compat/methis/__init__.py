"""MetHis's flags, folders and files."""
