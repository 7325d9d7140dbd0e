"""The analyzers, each behind the `Resolver` protocol.

To add one, write a class that meets `resolver.Resolver`, list it in `registry.ANALYZERS`, and add
its name to the options' `AnalyzerName`. No other module of the analysis asks which analyzer it is
working with.
"""
