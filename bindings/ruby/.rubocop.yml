AllCops:
  TargetRubyVersion: 3.1
  NewCops: enable
  SuggestExtensions: false
Layout/LineLength:
  Max: 100
Metrics:
  Enabled: false
# Ruby 3.3.0 refuses an anonymous block argument inside a block.
Naming/BlockForwarding:
  Enabled: false
Style/Documentation:
  Enabled: false
Style/StringLiterals:
  EnforcedStyle: double_quotes
Style/StringLiteralsInInterpolation:
  EnforcedStyle: double_quotes
