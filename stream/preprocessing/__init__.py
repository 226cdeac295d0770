"""Sample timing, fault detection, resampling and windowing."""
