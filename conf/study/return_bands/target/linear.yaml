edges: [0.0]
