"""What a personalized artifact stores beside the population's model."""

import msgspec


class Calibration(msgspec.Struct, frozen=True, kw_only=True):
    """Each list of weights has a row for each classifier. No field contains a sample or feature."""

    subject: str
    weights: list[list[float]]
    population_weights: list[list[float]]  # to restore the population's model exactly
