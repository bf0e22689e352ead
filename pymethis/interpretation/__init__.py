"""What a prior or a posterior means for the population: the jobs that need both inference and simulation."""
