"""The classes that a model file can hold. Loading constructs no other class."""

from . import recognition, sampler, spm, voting

SCHEMAS = [*sampler.SCHEMAS, *voting.SCHEMAS, *recognition.SCHEMAS, *spm.SCHEMAS]
