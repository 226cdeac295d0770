"""Heart rate and beats from a photoplethysmogram (PPG)."""
