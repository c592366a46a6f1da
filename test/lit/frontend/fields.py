# An object dissolves into its fields, whose paths name the derivatives.
# RUN: adsil-opt %s:f --differentiate | filecheck %s
from dataclasses import dataclass


@dataclass
class Car:
    mass: float
    speed: float


def f(car):
    return car.mass * car.speed


def args():
    return (Car(2.0, 3.0),)


# CHECK:     func @f(%car.mass: f64, %car.speed: f64) -> f64
# CHECK:     func @f_pullback
# CHECK-DAG: "d_car_mass" of("car.mass")
# CHECK-DAG: "derivative of 'car.speed' (scope
