"""What all the back ends for URLs share: addresses, secrets and error translation."""
