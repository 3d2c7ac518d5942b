"""Model providers, and what is known of models and their prices."""
