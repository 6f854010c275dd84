"""`ENCODERS` names the encoders. A run gets the first one that suits it."""

from bcnoise.imitator.encoders.base import Encoder
from bcnoise.imitator.encoders.convolutional import Convolutional
from bcnoise.imitator.encoders.dense import Dense
from bcnoise.imitator.encoders.own import OwnEncoder
from bcnoise.imitator.encoders.pretrained import Pretrained

ENCODERS: dict[str, type[Encoder]] = {kind.name: kind for kind in (OwnEncoder, Pretrained, Convolutional, Dense)}
