"""The kinds of data that a study can use, one in each folder, and the cohort that holds them."""
