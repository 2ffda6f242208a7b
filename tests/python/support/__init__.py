"""Code that several test files share. Worker processes import it too, so it stays light."""
