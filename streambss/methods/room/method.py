"""`room` mode as the engine sees it."""

from streambss.methods.common.sound_method import SoundMethod
from streambss.methods.room.learner import RoomLearner, RoomMemory
from streambss.methods.room.model import RoomModel


class RoomMethod(SoundMethod[RoomMemory, RoomModel]):
    learner_type = RoomLearner
