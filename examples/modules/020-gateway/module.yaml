requires: [credentials]
