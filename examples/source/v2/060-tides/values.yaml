tides:
  harbour: Falmouth
