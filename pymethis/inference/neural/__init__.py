"""Deep networks that choose a scenario and estimate its parameters."""
