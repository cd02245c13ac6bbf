"""Teachers: trained policies from outside."""
