clerk:
  tools: [search, charge]
  cap: 20000
guest:
  tools: [search]
