"""Drop-ins for the datasets of other libraries."""
