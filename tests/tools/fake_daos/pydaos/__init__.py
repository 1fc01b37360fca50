"""A stand-in for DAOS's Python package. See fake.h for the folder that it serves."""
