"""How ranks find each other and exchange bytes."""
