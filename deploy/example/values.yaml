image: registry.example.com/billing:1.4

lockside:
  namespace: billing
  image:
    repository: registry.example.com/lockside
  redis:
    url: redis+sentinel://redis-node-0.redis-headless.redis:26379,redis-node-1.redis-headless.redis:26379,redis-node-2.redis-headless.redis:26379/mymaster
    user: billing
    password: {secret: lockside-redis, key: password}
    sentinelPassword: {secret: lockside-redis, key: sentinel-password}
