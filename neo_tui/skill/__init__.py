"""Skills: finding and parsing them."""
