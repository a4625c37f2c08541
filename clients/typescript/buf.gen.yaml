version: v2
plugins:
  - local: protoc-gen-ts_proto
    out: .
    strategy: all
    opt:
      # Without comments and versions, the output changes only with the API.
      - comments=false
      - annotateFilesWithVersion=false
      - importSuffix=.js
      - outputJsonMethods=false
      - outputPartialMethods=false
      - outputServices=false
      - useMapType=true
      # An inode number can be above 2^53.
      - useJsTypeOverride=true
