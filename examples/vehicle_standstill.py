"""A shuttle brakes on its motor, stops and backs away round a bend; `f` is the energy it loses.

Every value is finite, but from some start speeds the gradient is NaN. docs/nan.md finds out why.
"""

import math
from dataclasses import dataclass

DT = 0.125
STEPS = 32


@dataclass
class Tyre:
    rolling: float
    pressure: float


@dataclass
class Shuttle:
    mass: float
    motor_force: float
    sideslip: float
    drag: float
    tyre: Tyre


def ground_speed(vx, vy):
    return math.sqrt(vx * vx + vy * vy)


def rolling_force(tyre, load):
    return tyre.rolling * load / math.sqrt(tyre.pressure)


def power_lost(shuttle, vx):
    speed = ground_speed(vx, shuttle.sideslip * vx)
    return speed * (rolling_force(shuttle.tyre, 9.81 * shuttle.mass) + shuttle.drag * speed**2)


def f(params, v0):
    vx, energy = v0, 0.0
    for _ in range(STEPS):
        vx -= DT * params.motor_force / params.mass
        energy += DT * power_lost(params, vx)
    return energy


def args():
    tyre = Tyre(rolling=0.02, pressure=2.4)
    return Shuttle(mass=1200.0, motor_force=2400.0, sideslip=0.05, drag=0.45, tyre=tyre), 1.0
