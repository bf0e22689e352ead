"""The first look at a sample: how each person was observed, their ancestry and relatives, and whether it is admixed."""
