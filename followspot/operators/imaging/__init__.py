"""Image processing for sources and sinks: conversion, encoding, annotation and heat maps."""
