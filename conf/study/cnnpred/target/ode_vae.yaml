name: return
