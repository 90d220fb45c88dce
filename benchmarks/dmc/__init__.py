"""Control from pixels in front of 2 videos, with and without PSE, evaluated in front of unseen ones."""
