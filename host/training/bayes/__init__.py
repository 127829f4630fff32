"""The `edge` preset's closed-form part: a model of the spectrum at each heat flux, and a Bayes filter that inverts it.

It needs no TensorFlow, and fits in milliseconds, so it is cross-validated many times for each model.
"""
