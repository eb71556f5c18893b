repo:
  namespace: tracecap
  api: v2.0
