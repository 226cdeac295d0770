"""The physiologically informed Gaussian process (PhGP), φ and its bounds."""
