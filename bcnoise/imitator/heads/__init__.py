"""`HEADS` names the built-in heads."""

from bcnoise.imitator.heads.base import Batch, Head, Predict
from bcnoise.imitator.heads.flow import FlowHead
from bcnoise.imitator.heads.regression import MeanHead, MedianHead

__all__ = ["HEADS", "Batch", "Head", "Predict"]

HEADS: dict[str, Head] = {head.name: head for head in (MeanHead(), MedianHead(), FlowHead())}
