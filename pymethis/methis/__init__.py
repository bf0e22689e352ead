"""The flags and files of MetHis itself, for scripts that were written for it."""
