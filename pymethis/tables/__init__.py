"""Reference tables and their Arrow files."""
