"""Linear control from 2 LQR tasks with distractors, evaluated on 10 others."""
