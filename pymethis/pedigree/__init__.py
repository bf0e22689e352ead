"""Who descends from whom under a history, and where their chromosomes crossed over."""
