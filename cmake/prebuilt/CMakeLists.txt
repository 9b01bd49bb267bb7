# Stands in for the project when a wheel is made from a finished build: `make wheel`.
cmake_minimum_required(VERSION 3.25)
project(fa4-prebuilt LANGUAGES NONE)
install(SCRIPT ${FA4_BUILD}/cmake_install.cmake ALL_COMPONENTS)
