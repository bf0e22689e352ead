"""The results of an analysis as files: HTML reports and JSON."""
