"""Images to words to themes to classes: recognition through the Dependent HDP."""

lazy from .classifier import ThemeClassifier
lazy from .vectorizer import VisualWordVectorizer
lazy from .vocabulary import Bag, Vocabulary
lazy from .votes import Vote

__all__ = ["Bag", "ThemeClassifier", "VisualWordVectorizer", "Vocabulary", "Vote"]
