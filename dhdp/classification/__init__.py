"""What classifiers share: their protocol, linear models and calibration."""
