import math
from dataclasses import dataclass


@dataclass
class Pendulum:
    length: float
    damping: float


def f(pendulum, angle):
    """The angle after ten seconds, beside a wall that the bob bounces off."""
    speed = 0.0
    for _ in range(1000):
        speed -= 0.01 * (9.81 / pendulum.length * math.sin(angle) + pendulum.damping * speed)
        if angle < -0.5 and speed < 0:
            speed *= -0.8
        angle += 0.01 * speed
    return angle


def args():
    return Pendulum(length=2.0, damping=0.1), 1.0
