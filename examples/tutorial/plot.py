"""Plots the median goodput of results/lossy.csv."""

import pandas

runs = pandas.read_csv("results/lossy.csv")
medians = runs.pivot_table("goodput", index="loss", columns="controller", aggfunc="median")
axes = medians.plot(marker="o", xlabel="loss, %", ylabel="goodput, Mbit/s", ylim=(0, None))
axes.figure.savefig("results/goodput.png")
