"""From a root and options to an IndexView: filters, the walker, and the sharing out of work."""
