repo:
  namespace: tracecap
