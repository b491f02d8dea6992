"""Experiments on a link: does it work, against which controls, and at which depth?"""
