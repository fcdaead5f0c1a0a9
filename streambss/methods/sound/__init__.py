"""The modes whose σ is sound: one stream side, and a learner for each kind of mixing."""
