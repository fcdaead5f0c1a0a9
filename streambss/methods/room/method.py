"""`room` mode as the engine sees it."""

from typing import Any

from streambss.core.settings import Settings
from streambss.methods.common.learner import Learner
from streambss.methods.common.sound_method import SoundMethod
from streambss.methods.room.learner import RoomLearner
from streambss.methods.room.one_microphone.learner import OneMicrophoneLearner


def _learner_for(settings: Settings, channels: int) -> Learner[Any, Any]:
    return OneMicrophoneLearner(settings) if channels == 1 else RoomLearner(settings, channels)


class RoomMethod(SoundMethod[Any, Any]):
    """The types of its memory and model depend on the number of channels."""

    learner_type = staticmethod(_learner_for)
    takes_one_channel = True

    def _name_sources(self) -> None:
        if isinstance(self._learner, RoomLearner):
            self.memory, self.model = self._learner.ordered(self.memory, self.model)
